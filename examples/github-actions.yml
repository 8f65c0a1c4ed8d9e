# Copy to .github/workflows/ in the repository that holds your model, held-out set and test set.
# First run the three commands of "Export, calibrate and score" yourself, then write the baseline and commit it:
#   spscore check artifacts/test.parquet --baseline baselines/model.json --update
name: selective-prediction

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          # Without this, weights and data that are kept in Git LFS arrive as pointer files.
          lfs: true
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install spscore
        env:
          # A repository variable: the git URL that you install spscore from, with a tag or a commit.
          SPSCORE_URL: ${{ vars.SPSCORE_URL }}
        run: pip install "spscore[export] @ git+$SPSCORE_URL"
      # Calibrate exactly as you do before you deploy, so that the gate judges the threshold that will be in use.
      - name: Export, calibrate and score
        run: |
          spscore export ./model
          spscore calibrate data/heldout.jsonl --target-risk 0.05
          spscore score data/test.jsonl
      - name: Compare with the baseline
        run: spscore check artifacts/test.parquet --baseline baselines/model.json --junit gate.xml --markdown gate.md
      - name: Report
        if: ${{ !cancelled() && hashFiles('gate.md') != '' }}
        run: |
          cat gate.md >> "$GITHUB_STEP_SUMMARY"
          spscore report artifacts/test.parquet --out report.html
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: selective-prediction
          path: |
            gate.xml
            report.html
