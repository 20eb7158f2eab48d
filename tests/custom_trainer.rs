//! A full-batch trainer that is defined outside `pyranet-train`.

use std::ops::ControlFlow;

use pyranet_models::Loss;
use pyranet_train::{
    Error, Evaluations, Optimizer, State, StopReason, Trainer,
    trainers::{FullBatchProblem, FullBatchTrainer, Progress},
};
use serde::{Deserialize, Serialize};

use crate::{support::*, trainers::Task};

/// Gradient descent with momentum. It also evaluates the loss alone at each new position.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct HeavyBall {
    rate: f32,
    momentum: f32,
    velocity: Vec<f32>,
    target_loss: f64,
}

impl FullBatchTrainer for HeavyBall {
    fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error> {
        self.velocity.resize(problem.get_position().len(), 0.0);
        for (velocity, gradient) in self.velocity.iter_mut().zip(problem.get_gradient()) {
            *velocity = self.momentum * *velocity - self.rate * gradient;
        }
        let position: Vec<_> = problem.get_position().iter().zip(&self.velocity).map(|(x, v)| x + v).collect();
        let loss = problem.evaluate_loss(position.clone())?;
        let point = problem.evaluate(position)?;
        assert_close(&[loss], &[point.get_loss()], 1e-5, "loss without a gradient");
        problem.accept(point);
        Ok(if problem.get_loss() < self.target_loss { Progress::Converged } else { Progress::Continue })
    }

    fn rate_mut(&mut self) -> Option<&mut f32> {
        Some(&mut self.rate)
    }
}

/// Evaluates a position of the wrong length.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct WrongLength {
    length: usize,
}

impl FullBatchTrainer for WrongLength {
    fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error> {
        problem.evaluate(vec![0.0; self.length]).map(|_| Progress::Continue)
    }
}

/// Without momentum, it takes the steps of the built-in `gd`.
pub fn create_heavy_ball(momentum: f32, target_loss: f64) -> Trainer {
    create_named_heavy_ball("heavy-ball", momentum, target_loss)
}

pub fn create_named_heavy_ball(name: &str, momentum: f32, target_loss: f64) -> Trainer {
    Trainer::custom(name, HeavyBall { rate: 0.2, momentum, velocity: Vec::new(), target_loss })
}

fn create_task() -> Task {
    Task::create_pyranet(3, Loss::CrossEntropy, 60)
}

#[test]
fn it_takes_the_steps_of_the_equivalent_built_in_trainer_and_its_evaluations_are_counted() {
    let mut frozen_task = create_task();
    frozen_task.segments[0].frozen = true;
    // The Neocognitron has rate scales and lower bounds.
    for mut task in [frozen_task, Task::create_neocognitron()] {
        let expected = task.train(Trainer::new(Optimizer::Gd), 5).unwrap();
        let actual = task.train(create_heavy_ball(0.0, 0.0), 5).unwrap();
        assert_ne!(actual.parameters, task.parameters);
        assert_eq!(actual.parameters, expected.parameters);
        assert_eq!(actual.history[5].evaluations, Evaluations { output: 10, gradient: 5, hessian: 0 });
    }
}

#[test]
fn its_name_rate_and_convergence_reach_the_loop() {
    let mut trainer = create_heavy_ball(0.5, 0.5);
    assert_eq!(trainer.get_name(), "heavy-ball");
    assert_eq!(create_task().train(trainer.clone(), 200).unwrap().stop_reason, StopReason::Converged);
    *trainer.rate_mut().unwrap() = 0.0;
    assert_eq!(create_task().train(trainer, 200).unwrap().stop_reason, StopReason::Epochs);
}

#[test]
fn it_resumes_exactly_once_it_is_attached() {
    let (mut task, trainer) = (create_task(), create_heavy_ball(0.5, 0.0));
    let expected = task.train(trainer.clone(), 6).unwrap();
    let (parameters, mut saved) = (task.parameters.clone(), Vec::new());
    let state = task.create_fit(6).start(parameters, trainer.clone(), rng(1)).unwrap();
    let interrupted = task.create_fit(6).run(state, |state| {
        if state.get_epoch_count() < 3 {
            return ControlFlow::Continue(());
        }
        ciborium::into_writer(state, &mut saved).unwrap();
        ControlFlow::Break(())
    });
    assert_eq!(interrupted, Err(Error::Interrupted));

    let mut state: State = ciborium::from_reader(&saved[..]).unwrap();
    let mut resume = |state| task.create_fit(6).run(state, |_| ControlFlow::Continue(()));
    assert_eq!(resume(state.clone()), Err(Error::DetachedTrainer { name: "heavy-ball".into() }));
    for other in [Trainer::new(Optimizer::Rprop), Trainer::custom("other", WrongLength { length: 1 })] {
        let mismatch = Error::TrainerMismatch { expected: other.get_name().into(), actual: "heavy-ball".into() };
        assert_eq!(state.attach_trainer(&other), Err(mismatch));
    }
    let wrong_type = Trainer::custom("heavy-ball", WrongLength { length: 1 });
    assert!(matches!(state.attach_trainer(&wrong_type), Err(Error::InvalidTrainerState { .. })));
    state.attach_trainer(&trainer).unwrap();
    assert_eq!(resume(state).unwrap().parameters, expected.parameters);
}

#[test]
fn a_position_of_the_wrong_length_is_an_error() {
    let error = create_task().train(Trainer::custom("wrong", WrongLength { length: 2 }), 1).unwrap_err();
    assert!(error.to_string().contains("position has 2 values"), "{error}");
}
