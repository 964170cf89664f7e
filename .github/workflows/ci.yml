name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - run: make lint
      - name: Fetch the corpora
        run: |
          for dataset in amazon5 amazon4 amazon-dev newsgroups reviews6 pheme crisislex webis-cls; do
            .venv/bin/cdsc-bench data fetch "$dataset"
          done
      - run: make test-gpu BACKEND=cpu
      - run: make test PYTEST_OPTIONS='-m "not device"'
        env:
          CDSC_BENCH_REQUIRE_DATASETS: "1" # The verification of shipped entries is never skipped.
      - name: Verify every entry that the page shows
        run: .venv/bin/cdsc-bench verify leaderboard
      - run: >-
          .venv/bin/cdsc-bench leaderboard --from shipped
          --format html --output site/index.html
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
