"""Not a package of ortlite's: stand_in() puts this folder on the PYTHONPATH of children."""
