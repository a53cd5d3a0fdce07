"""`usqg benchmark`: every feature through every interface, and the defaults against the papers and peers."""
