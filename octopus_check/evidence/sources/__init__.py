"""Where a sweep's samples come from. A recording is the third `Source`, in `recordings`."""
