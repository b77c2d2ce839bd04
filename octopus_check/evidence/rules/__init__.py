"""The rules that every check is taken through once its evidence is open. See docs/rules.md."""
