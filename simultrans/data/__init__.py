"""Reading text, tokenising, Parquet corpora, downloads and batching."""
