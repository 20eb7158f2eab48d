//! `TrainStep` and `InferenceStep` for the networks.

use burn::{
    module::Module,
    optim::{
        GradientsParams, ModuleOptimizer, MultiGradientsParams, lr_scheduler::module_lr_scheduler::ModuleLearningRate,
    },
    train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep},
};

use super::batch::ImageBatch;
use crate::{Neocognitron, Network, PyraNet};

fn run_training_step<M>(module: &M, batch: ImageBatch) -> TrainOutput<ClassificationOutput>
where
    M: Module + InferenceStep<Input = ImageBatch, Output = ClassificationOutput>,
{
    let output = module.step(batch);
    TrainOutput::new(module, output.loss.backward(), output)
}

/// A Neocognitron's templates are never negative, so each update is followed by this projection.
fn clamp_templates(mut network: Neocognitron) -> Neocognitron {
    for layer in &mut network.s {
        layer.weight = layer.weight.clone().map(|templates| {
            let requires_gradient = templates.is_require_grad();
            templates.clamp_min(0.0).detach().set_require_grad(requires_gradient)
        });
    }
    network
}

fn project_network(network: Network) -> Network {
    match network {
        Network::PyraNet(_) | Network::Faces(_) => network,
        Network::Neocognitron(network) => Network::Neocognitron(clamp_templates(network)),
    }
}

impl InferenceStep for PyraNet {
    type Input = ImageBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: ImageBatch) -> ClassificationOutput {
        batch.score_outputs(self.forward(batch.images.clone()))
    }
}

impl TrainStep for PyraNet {
    type Input = ImageBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: ImageBatch) -> TrainOutput<ClassificationOutput> {
        run_training_step(self, batch)
    }
}

impl InferenceStep for Neocognitron {
    type Input = ImageBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: ImageBatch) -> ClassificationOutput {
        batch.score_outputs(self.forward(batch.images.clone()) * self.logit_scale)
    }
}

impl TrainStep for Neocognitron {
    type Input = ImageBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: ImageBatch) -> TrainOutput<ClassificationOutput> {
        run_training_step(self, batch)
    }

    fn optimize(self, optimizer: &mut ModuleOptimizer, rate: ModuleLearningRate, gradients: GradientsParams) -> Self {
        clamp_templates(optimizer.step(rate, self, gradients))
    }

    fn optimize_multi(
        self,
        optimizer: &mut ModuleOptimizer,
        rate: ModuleLearningRate,
        gradients: MultiGradientsParams,
    ) -> Self {
        clamp_templates(optimizer.step_multi(rate, self, gradients))
    }
}

impl InferenceStep for Network {
    type Input = ImageBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: ImageBatch) -> ClassificationOutput {
        match self {
            Self::PyraNet(network) => InferenceStep::step(network, batch),
            Self::Neocognitron(network) => InferenceStep::step(network, batch),
            Self::Faces(network) => batch.score_outputs(network.forward(batch.images.clone())),
        }
    }
}

impl TrainStep for Network {
    type Input = ImageBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: ImageBatch) -> TrainOutput<ClassificationOutput> {
        run_training_step(self, batch)
    }

    fn optimize(self, optimizer: &mut ModuleOptimizer, rate: ModuleLearningRate, gradients: GradientsParams) -> Self {
        project_network(optimizer.step(rate, self, gradients))
    }

    fn optimize_multi(
        self,
        optimizer: &mut ModuleOptimizer,
        rate: ModuleLearningRate,
        gradients: MultiGradientsParams,
    ) -> Self {
        project_network(optimizer.step_multi(rate, self, gradients))
    }
}
