"""Every model. Settings go in the constructor, and each works with none."""

from recnb.features.stationary import power_method
from recnb.models.base import Model, Predictor, Ranker
from recnb.models.baselines.biases import Biases
from recnb.models.baselines.blend import Blend
from recnb.models.baselines.content_knn import ContentKNN
from recnb.models.baselines.ease import EASE
from recnb.models.baselines.knn import ItemKNN, UserKNN
from recnb.models.baselines.mean import Mean
from recnb.models.baselines.popular_ties import PopularTies
from recnb.models.baselines.popularity import Popularity
from recnb.models.baselines.rp3beta import RP3beta
from recnb.models.extensions.hierarchical_rank_plus import HierarchicalRankPlus
from recnb.models.extensions.icpmf_plus import ICPMFPlus
from recnb.models.extensions.soccf_plus import SOCCFPlus
from recnb.models.factorization.bayesian_mf import BayesianMF
from recnb.models.factorization.biased_mf import BiasedMF
from recnb.models.factorization.bpr import BPR
from recnb.models.factorization.cpmf import CPMF
from recnb.models.factorization.icpmf import ICPMF
from recnb.models.factorization.occf import OCCF
from recnb.models.factorization.pmf import PMF
from recnb.models.factorization.pure_svd import PureSVD
from recnb.models.factorization.soccf import SOCCF
from recnb.models.factorization.svd_plus_plus import SVDPlusPlus
from recnb.models.factorization.wals import WALS
from recnb.models.graph.hierarchical_rank import HierarchicalRank
from recnb.models.graph.item_rank import ItemRank, SimRank
from recnb.models.graph.laplacian import CommuteTime, FirstPassageTime, LPlus, PCACommuteTime
from recnb.models.graph.path_kernels import ExponentialDiffusion, Katz
from recnb.models.graph.topical_page_rank import TopicalPageRank
from recnb.models.probabilistic.dependency_network import DependencyNetwork
from recnb.models.probabilistic.hybrid_random_field import HybridRandomField
from recnb.models.probabilistic.markov_random_field import MarkovRandomField
from recnb.models.probabilistic.naive_bayes import NaiveBayes
from recnb.models.storage import load

__all__ = [
    "load",
    "Mean",
    "Biases",
    "ContentKNN",
    "BiasedMF",
    "BayesianMF",
    "SVDPlusPlus",
    "PMF",
    "CPMF",
    "ICPMF",
    "EASE",
    "Blend",
    "OCCF",
    "SOCCF",
    "WALS",
    "BPR",
    "CommuteTime",
    "DependencyNetwork",
    "ExponentialDiffusion",
    "FirstPassageTime",
    "HierarchicalRank",
    "HierarchicalRankPlus",
    "HybridRandomField",
    "ICPMFPlus",
    "ItemKNN",
    "ItemRank",
    "Katz",
    "LPlus",
    "MarkovRandomField",
    "Model",
    "NaiveBayes",
    "PCACommuteTime",
    "PopularTies",
    "Popularity",
    "Predictor",
    "PureSVD",
    "RP3beta",
    "Ranker",
    "SOCCFPlus",
    "SimRank",
    "TopicalPageRank",
    "UserKNN",
    "power_method",
]
