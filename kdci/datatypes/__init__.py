"""The types that every layer shares: configuration, transactions, items and result schemas."""
