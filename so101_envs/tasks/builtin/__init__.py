"""The built-in tasks, a file each. They use nothing that your own task could not."""
