"""One module per verb of `lgn`. Each is imported only when its verb runs."""
