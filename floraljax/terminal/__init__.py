"""What all commands share: options, the folder of results, progress bars, interrupts and exit statuses."""
