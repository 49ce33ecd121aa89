"""Video action recognition, from labelled videos to a report."""
