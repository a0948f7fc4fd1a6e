version: "2"
run:
  build-tags: [integration]
  timeout: 10m
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, gosec, misspell, nolintlint, revive, sqlclosecheck, unconvert, unparam, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests read and run the files that they made, and draw from seeded generators.
      - path: _test\.go
        linters: [gosec]
formatters:
  enable: [gofmt]
