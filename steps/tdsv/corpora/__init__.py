"""What the preparers in local/ share: raw corpora in, data directories out."""
