//! The Neocognitron's feature replay adds planes to the last stage, and freezes every existing plane.

mod enrolment;
mod extractor;
mod family;
mod guard;
mod last_stage;
