//! Every reader, on files that the tests create.

mod array_layouts;
mod arrays;
mod boxes;
mod colour_arrays;
mod colour_datasets;
mod colour_files;
mod corruption;
mod directories;
mod fetch;
mod image_variants;
mod image_writers;
mod images;
mod in_memory;
mod label_values;
mod layout_properties;
mod layouts;
mod leakage;
mod manifest_columns;
mod manifests;
mod mat_writer;
mod splits;
mod support;
mod value_ranges;
