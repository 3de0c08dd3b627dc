site_name: voxcli
site_description: Turn point clouds into voxels
site_dir: build/site
use_directory_urls: false # so that the pages also open from a disk
extra_css: [style.css]
hooks: [scripts/site/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: material
  font: false # no web fonts, so that it works offline
  icon:
    logo: material/cube-outline
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - attr_list
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            members: false # a class has others, for voxcli's own use; api.md lists the public ones
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            show_overloads: false
            show_if_no_docstring: true
            separate_signature: true
            line_length: 88
            docstring_section_style: list

nav:
  - Home: index.md
  - install.md
  - tutorial.md
  - Guides:
      - voxelize.md
      - datasets.md
      - view.md
      - backends.md
      - training.md
      - networks.md
      - meshes.md
      - large-clouds.md
      - maps.md
      - occupancy.md
  - Reference:
      - reference/options.md
      - reference/api.md
      - reference/formats.md
      - reference/outputs.md
      - reference/rules.md
      - reference/recordings.md
      - reference/frameworks.md
      - reference/limits.md
      - reference/performance.md
      - reference/ascend.md
  - Project:
      - changelog.md
      - contributing.md
      - architecture.md
      - Licence: licence.md
