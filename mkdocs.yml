site_name: shardline
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  # It would be loaded from another host.
  highlightjs: false
hooks: [scripts/docs_links.py]
markdown_extensions: [pymdownx.superfences]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Basics: [guide.md, order.md, glossary.md]
  - Tasks:
      - classification.md
      - image-text.md
      - diffusion.md
      - detection.md
      - video.md
      - audio.md
      - tokens.md
      - time-series.md
      - hdf5.md
  - Data: [sources.md, parquet.md, remote.md, preparing.md, writing.md, ray.md, aistore.md]
  - Your code: [drop-in.md, frameworks.md, from-webdataset.md, from-tf-data.md]
  - Help: [tuning.md, troubleshooting.md, benchmarks.md, comparison.md]
  - Reference: [api.md, images.md, command-line.md, errors.md, formats.md]
  - Internals:
      - internals/architecture.md
      - internals/order.md
      - internals/reading.md
      - internals/jpeg.md
