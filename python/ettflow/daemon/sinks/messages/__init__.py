"""Messages for people: gathered into floods, paced, and worded."""
