# The hooks run the pinned tools of the test environment, which `tests/run` creates.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv-test/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv-test/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: mypy
        name: mypy
        entry: .venv-test/bin/mypy
        language: system
        files: ^tlc/
        pass_filenames: false
      - id: lint-imports
        name: import-linter
        entry: .venv-test/bin/lint-imports
        language: system
        files: ^tlc/
        pass_filenames: false
