"""What the notebook views of all rooms are made of. It is imported only when one is shown."""
