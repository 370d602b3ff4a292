"""Does frontal theta raise the threshold under conflict, and does deep brain stimulation undo that?

Give the path of cavanagh_theta_nn.csv, which HDDM ships (Cavanagh et al. 2011, Nat Neurosci 14).
"""

import sys

import jaxbeh as jb

# As in HDDM's tutorial, everyone has the same slopes. Without `(1 | subj_idx)` each has their own.
formulas = "a ~ theta:conf:C(dbs) + (1 | subj_idx)", "v ~ stim"
model = jb.Wiener(*formulas, correct="response", subject="subj_idx", fixed={"sv": 0})
fit = jb.fit(model, sys.argv[1])

print(fit.headline())
print(fit.contrast("a", between="theta", within=["conf", "dbs"]).round(3).to_string(index=False))
print(fit.contrast("a", between=["theta", "dbs"], within="conf").round(3).to_string(index=False))
