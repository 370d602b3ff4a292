site_name: jaxbeh
site_description: Models of choices, response times, detection and learning, in JAX
use_directory_urls: false # So that the site opens from a folder.
exclude_docs: |
  /hooks.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [jaxbeh]
extra_css: [style.css]

theme:
  name: material
  font: false
  palette: { primary: blue grey, accent: deep orange }
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # Types are in the source. One entry often describes several arguments.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            extensions: [docs/hooks.py:ProseReturns]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

not_in_nav: /source/

nav:
  - Home: index.md
  - Tutorials:
      - Choices and their times: tutorials/race.md
      - Yes/no answers: tutorials/sdt.md
      - Learning over trials: tutorials/learning.md
      - Fast and slow responses: tutorials/mixture.md
  - Using it:
      - data.md
      - formulas.md
      - results.md
      - questions.md
      - comparing.md
      - plots.md
      - command-line.md
      - planning.md
      - composing.md
      - devices.md
      - compiled-programs.md
      - compression.md
      - other-software.md
      - examples.md
  - Models:
      - models.md
      - race.md
      - group-effects.md
      - lba-and-wiener.md
      - times.md
      - sdt.md
      - learning.md
      - mixture.md
      - learning-race.md
  - Mathematics:
      - Races: race-mathematics.md
      - Signal detection: sdt-mathematics.md
      - Lages (2024), repeated: sdt-paper.md
      - Learning: learning-mathematics.md
      - Mixtures: mixture-mathematics.md
      - maximum-likelihood.md
      - sampling.md
  - Reference:
      - reference/functions.md
      - reference/models.md
      - reference/fits.md
      - reference/pure.md
      - reference/distributions.md
  - Project:
      - performance.md
      - calibration.md
      - stored-format.md
      - code.md
      - adding-a-model.md
