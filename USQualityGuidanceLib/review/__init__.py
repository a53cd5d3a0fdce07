"""Review of flagged clips: queue, ratings, agreement and export."""
