# Copy to .github/workflows/. Set the variables STROP_URL and STROP_REPOSITORY, and the secret STROP_TOKEN.
name: Tests
on: [push]
permissions:
  contents: read
jobs:
  tests:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        env:
          STROP_REPOSITORY: ${{ vars.STROP_REPOSITORY }}
        run: pip install pytest "strop-client @ git+$STROP_REPOSITORY#subdirectory=client"
      - name: Test
        run: |
          status=0
          pytest --junitxml report.xml || status=$?
          echo "RUNNER_STATUS=$status" >> "$GITHUB_ENV"
      - name: Report, and fail unless each failure is a known flake
        env:
          STROP_URL: ${{ vars.STROP_URL }}
          STROP_TOKEN: ${{ secrets.STROP_TOKEN }}
        run: |
          : "${STROP_URL:?is not set}"
          strop ingest report.xml --agent shop
          strop quarantine check report.xml --agent shop --runner-status "$RUNNER_STATUS"
