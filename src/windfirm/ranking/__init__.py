"""Learning to rank: NDCG and ranking files."""

from windfirm.ranking.letor import read_ranking
from windfirm.ranking.metric import ndcg, ndcg_scorer

__all__ = ["ndcg", "ndcg_scorer", "read_ranking"]
