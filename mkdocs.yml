site_name: dowhy_dmlid
theme: readthedocs
strict: true
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Which question?: index.md
  - getting-started.md
  - graphs.md
  - data.md
  - options.md
  - treatments.md
  - time.md
  - mechanisms.md
  - classes.md
  - diagnostics.md
  - refuters.md
  - what-can-be-estimated.md
  - scale.md
  - glossary.md
  - reference.md
  - method.md
  - benchmarks.md
  - architecture.md
