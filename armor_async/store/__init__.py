"""What a run keeps on disk: the journal, the ledger and the output files."""
