"""The model's types, its JSON schema and validation, and its evaluator."""
