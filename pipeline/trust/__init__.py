"""The ledger, change detection, policy, review and history."""
