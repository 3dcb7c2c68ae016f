"""Teaching the vision tower alone what is where, with no language model in the loop."""
