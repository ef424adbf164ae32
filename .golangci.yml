version: "2"
linters:
  default: standard
  enable: [copyloopvar, errorlint, misspell, nolintlint, unconvert, unparam, wastedassign]
  settings:
    staticcheck:
      # Errors become Redis replies, which start with a capital word (ST1005).
      checks: [all, -ST1005, -ST1000, -QF1008]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
