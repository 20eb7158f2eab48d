/// The random number generator of a run's initial weights, shuffles and shifts. It is saved with the run's state.
pub type Generator = rand_pcg::Pcg32;
