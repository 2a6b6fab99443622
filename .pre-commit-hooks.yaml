- id: verdicts-audit
  name: verdicts audit
  description: Check that each verdict mapping was fixed before its data.
  entry: verdicts audit --pre-commit
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-commit]
