"""Lists, dicts and tuples, in forms whose derivatives Enzyme can follow."""
