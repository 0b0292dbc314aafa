"""The compiled transition kernels, NUTS and static HMC, and the dynamics that they share."""
