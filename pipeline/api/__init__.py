"""`KnowledgeBase`, which the servers and the command line call."""
