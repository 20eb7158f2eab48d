//! From the several windows that find an object to one box.

use std::ops::Range;

use itertools::Itertools;
use pyranet_kernels::detection::Pose;

use super::stage::Candidate;

/// Candidates with a larger intersection over union find the same object.
const MIN_VOTE_OVERLAP: f32 = 0.5;
/// A candidate with a larger share of its area inside a better one is a part of that object.
const MAX_COVERED_SHARE: f32 = 0.7;

/// The indices of those `candidates`, which are sorted by x, that can be suppressed by one at `pose`.
fn find_neighbours(candidates: &[Candidate], pose: &Pose) -> Range<usize> {
    let reach = 1.5 * pose.width;
    candidates.partition_point(|other| other.pose.x < pose.x - reach)
        ..candidates.partition_point(|other| other.pose.x <= pose.x + reach)
}

fn rank_by_score(candidates: &[Candidate]) -> impl Iterator<Item = usize> {
    (0..candidates.len()).sorted_by(|&a, &b| candidates[b].score.total_cmp(&candidates[a].score))
}

/// The mean of `voters`, which starts with the best, weighted by how far their scores exceed `threshold`.
fn merge_votes(voters: &[Candidate], threshold: f32) -> Candidate {
    let total: f32 = voters.iter().map(|voter| voter.score - threshold).sum();
    let average = |get_value: fn(&Pose) -> f32| {
        voters.iter().map(|voter| (voter.score - threshold) / total * get_value(&voter.pose)).sum()
    };
    let pose = Pose {
        x: average(|pose| pose.x),
        y: average(|pose| pose.y),
        width: average(|pose| pose.width),
        height: average(|pose| pose.height),
        roll: average(|pose| pose.roll),
    };
    // The sum alone would favour large objects, which more scales find.
    let score = ((voters[0].score - threshold) * total).sqrt();
    Candidate { pose, score, ..voters[0] }
}

/// One candidate for each object, best first. `candidates` must score above `threshold`. A result's score grows with
/// both the scores and the number of the candidates that agree on it.
pub fn group_candidates(mut candidates: Vec<Candidate>, threshold: f32, max_overlap: f32) -> Vec<Candidate> {
    candidates.sort_by(|a, b| a.pose.x.total_cmp(&b.pose.x));
    let (mut has_voted, mut groups) = (vec![false; candidates.len()], Vec::new());
    for index in rank_by_score(&candidates) {
        if std::mem::replace(&mut has_voted[index], true) {
            continue;
        }
        let (leader, mut voters) = (candidates[index], vec![candidates[index]]);
        for index in find_neighbours(&candidates, &leader.pose) {
            let other = candidates[index];
            if !has_voted[index]
                && other.class == leader.class
                && other.pose.compute_overlap(&leader.pose) > MIN_VOTE_OVERLAP
            {
                has_voted[index] = true;
                voters.push(other);
            }
        }
        groups.push(merge_votes(&voters, threshold));
    }
    suppress_overlaps(groups, max_overlap)
}

fn suppress_overlaps(mut groups: Vec<Candidate>, max_overlap: f32) -> Vec<Candidate> {
    groups.sort_by(|a, b| a.pose.x.total_cmp(&b.pose.x));
    let (mut is_suppressed, mut kept) = (vec![false; groups.len()], Vec::new());
    for index in rank_by_score(&groups) {
        if is_suppressed[index] {
            continue;
        }
        let pose = groups[index].pose;
        kept.push(groups[index]);
        for index in find_neighbours(&groups, &pose) {
            let other = &groups[index].pose;
            is_suppressed[index] |= other.compute_overlap(&pose) > max_overlap
                || other.compute_intersection(&pose) > MAX_COVERED_SHARE * other.get_area();
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_candidate(left: f32, side: f32, score: f32) -> Candidate {
        Candidate { pose: Pose::from_corner(left, 0.0, side, side), class: 0, score }
    }

    #[test]
    fn agreeing_candidates_merge_and_parts_are_suppressed() {
        let [best, agreeing, part, separate] =
            [(0.0, 40.0, 3.0), (4.0, 40.0, 1.0), (5.0, 10.0, 2.0), (90.0, 40.0, 3.0)]
                .map(|(left, side, score)| create_candidate(left, side, score));
        let groups = group_candidates(vec![separate, part, agreeing, best], 0.0, 0.3);
        assert_eq!(groups.iter().map(|group| group.pose.x).collect_vec(), [21.0, 110.0]);
        assert!(groups[0].score > groups[1].score);
    }
}
