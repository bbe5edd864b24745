"""From row scores to intervals, contrasts and conditional effects."""
