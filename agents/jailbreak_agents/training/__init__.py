"""The trainers. Everything here needs the `train` extra, except `settings`."""
