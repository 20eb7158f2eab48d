//! Wraps a model family's graph in an ONNX file.

use prost::Message;
use pyranet_kernels::{Loss, OutputEncoding, ShapeError, image::Channels};

use super::{
    distribution::build_distance,
    graph::{ExportInput, ExportOutput, Graph, INPUT, Value},
    proto::{BOOL, Entry, FLOAT, GraphProto, ModelProto, OperatorSet, UINT8, ValueInfo},
};
use crate::{distribution::DistributionRegion, model::Model};

impl Model {
    /// The bytes of an ONNX file that takes `images`, already resized, as uint8 `[batch, height, width]` or, for a colour
    /// model, `[batch, height, width, 3]`. It gives the `outputs` of [`Prediction`](crate::Prediction) and, if the model
    /// records its distribution, also `confidence` and `out_of_distribution`. A model of faces also gives `confidence`.
    pub fn to_onnx(&self) -> Result<Vec<u8>, ShapeError> {
        let architecture = self.get_architecture();
        let (graph, size) = (Graph::default(), architecture.input());
        let input_shape = match architecture.get_channels() {
            Channels::Grey => vec![size.height, size.width],
            Channels::Rgb => vec![size.height, size.width, 3],
        };
        let input = ExportInput {
            levels: graph.input().reshape(&[input_shape.iter().product()]),
            normalization: self.get_normalization(),
            tensors: self.iter_tensors().map(|(tensor, values)| (tensor.name.as_str(), values)).collect(),
        };
        let output = self.export_outputs(architecture.get_family().build_onnx_graph(&input)?);

        let mut metadata = vec![("classes", serde_json::json!(self.get_classes()).to_string())];
        if let Some(rejection) = self.get_rejection() {
            metadata.push(("rejection_threshold", rejection.threshold.to_string()));
        }
        if let Some(threshold) = architecture.get_family().get_firing_threshold() {
            metadata.push(("firing_threshold", threshold.to_string()));
        }

        let graph = GraphProto {
            node: graph.nodes.take(),
            name: "pyranet".into(),
            initializer: graph.constants.take(),
            input: ValueInfo::batch_of(INPUT, UINT8, &input_shape),
            output,
        };
        let model = ModelProto {
            ir_version: 8,
            producer_name: "pyranet".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph,
            opset_import: OperatorSet { domain: String::new(), version: 17 },
            metadata_props: metadata.into_iter().map(|(key, value)| Entry { key: key.into(), value }).collect(),
        };
        Ok(model.encode_to_vec())
    }

    fn export_outputs(&self, ExportOutput { outputs, summary }: ExportOutput<'_>) -> Vec<ValueInfo> {
        let graph = outputs.graph();
        let mut exports = vec![("outputs", outputs, FLOAT, vec![self.get_architecture().outputs()])];
        if let (Some(planes), Some(summary)) = (self.get_architecture().get_input_planes(), summary)
            && let Some(distance) = build_distance(planes, self.get_distribution(), summary)
        {
            let is_outside = distance.with("Greater", graph.float(1.0));
            let penalty = graph.float(DistributionRegion::OUTSIDE_CONFIDENCE_FACTOR.into()) / distance;
            let confidence = self.build_confidence(outputs).op("Clip", &[graph.float(0.0), graph.float(1.0)], []);
            let confidence = confidence * is_outside.op("Where", &[penalty, graph.float(1.0)], []);
            exports.push(("confidence", confidence, FLOAT, vec![]));
            exports.push(("out_of_distribution", is_outside, BOOL, vec![]));
        }
        if let Some(faces) = self.get_architecture().as_faces() {
            exports.push((
                "confidence",
                crate::faces::build_identity_confidence(outputs, faces.classes),
                FLOAT,
                vec![],
            ));
        }
        let export = |(name, value, element_type, axes): (_, Value<'_>, _, Vec<_>)| {
            value.export_as(name);
            ValueInfo::batch_of(name, element_type, &axes)
        };
        exports.into_iter().map(export).collect()
    }

    /// A PyraNet's confidence in an image that is in distribution.
    fn build_confidence<'a>(&self, outputs: Value<'a>) -> Value<'a> {
        let graph = outputs.graph();
        let scores = match self.get_loss() {
            Loss::CrossEntropy => (outputs / graph.float(self.get_temperature().into())).apply("Softmax"),
            Loss::MeanSquare => {
                let is_single_output = OutputEncoding::new(self.get_architecture().outputs()).is_single_output();
                (if is_single_output { outputs.apply("Abs") } else { outputs } + graph.float(1.0)) / graph.float(2.0)
            }
        };
        scores.reduce("ReduceMax", &[1], false)
    }
}
