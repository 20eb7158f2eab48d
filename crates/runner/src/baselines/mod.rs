//! The classifiers that the PyraNet paper compares with.

pub mod cnn;
mod distances;
pub mod knn;
pub mod svm;
