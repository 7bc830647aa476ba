"""Code that calls a GPU driver. It runs in child processes only, so that a driver's crash is not vkwatch's."""
