"""What depends on the processor: its description, and the runtime that its code calls."""
