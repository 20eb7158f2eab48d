//! Puts the hand-derived backward pass into Burn's graph.

use burn::backend::{
    Autodiff,
    autodiff::{
        checkpoint::{base::Checkpointer, strategy::CheckpointStrategy},
        grads::Gradients,
        ops::{Backward, Ops, OpsKind},
    },
    tensor::FloatTensor,
};

use super::{LayerOps, Op};

#[derive(Debug)]
struct ManualBackward;

impl<B: LayerOps> Backward<B, 3> for ManualBackward {
    /// The three operands and the output.
    type State = ([FloatTensor<B>; 4], Op);

    fn backward(self, ops: Ops<Self::State, 3>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let ([input, weights, extra, output], op) = ops.state;
        let [has_weight_gradient, has_extra_gradient] = op.has_parameter_gradients();
        let gradient = gradients.consume::<B>(&ops.node);
        let operand_gradients: [_; 3] =
            B::layer_backward(input, weights, extra, output, gradient, op, ops.parents[0].is_some()).into();
        for ((parent, gradient), is_computed) in
            ops.parents.into_iter().zip(operand_gradients).zip([true, has_weight_gradient, has_extra_gradient])
        {
            if let Some(parent) = parent.filter(|_| is_computed) {
                gradients.register::<B>(parent.id, gradient);
            }
        }
    }
}

impl<B: LayerOps, C: CheckpointStrategy> LayerOps for Autodiff<B, C> {
    fn layer_forward(
        input: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        extra: FloatTensor<Self>,
        op: Op,
    ) -> FloatTensor<Self> {
        let ((input, input_node), (weights, weights_node), (extra, extra_node)) =
            (input.into_parts(), weights.into_parts(), extra.into_parts());
        let output = B::layer_forward(input.clone(), weights.clone(), extra.clone(), op.clone());
        match ManualBackward.prepare::<C>([input_node, weights_node, extra_node]).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish(([input, weights, extra, output.clone()], op), output),
            OpsKind::UnTracked(step) => step.finish(output),
        }
    }

    fn layer_backward(
        _: FloatTensor<Self>,
        _: FloatTensor<Self>,
        _: FloatTensor<Self>,
        _: FloatTensor<Self>,
        _: FloatTensor<Self>,
        _: Op,
        _: bool,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
        unreachable!("Burn runs backward passes on the inner backend")
    }
}
