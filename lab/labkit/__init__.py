"""The lab: QEMU guests that run the modules on stock kernels."""
