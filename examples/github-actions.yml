# Copy to .github/workflows/ in the repository that holds your model and test set.
# First write the baseline once, and commit it:
#   spscore check artifacts/test.parquet --baseline baselines/model.json --update
name: selective-prediction

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install spscore
        env:
          # A repository variable: the git URL that you install spscore from, with a tag or a commit.
          SPSCORE_URL: ${{ vars.SPSCORE_URL }}
        run: pip install "spscore[export] @ git+$SPSCORE_URL"
      - name: Export and score
        run: |
          spscore export ./model
          spscore score data/test.jsonl
      - name: Compare with the baseline
        run: spscore check artifacts/test.parquet --baseline baselines/model.json --junit gate.xml --markdown gate.md
      - name: Report
        if: ${{ !cancelled() && hashFiles('gate.md') != '' }}
        run: |
          cat gate.md >> "$GITHUB_STEP_SUMMARY"
          spscore report artifacts/test.parquet --out report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: selective-prediction
          path: |
            gate.xml
            report.html
