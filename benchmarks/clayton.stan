// Nested Clayton on two periods of two visits, under the paper's margin. baseline.py has the same density.
data {
  int<lower=1> sites;
  array[2, 2] vector<lower=0, upper=1>[sites] y;
}
parameters {
  vector<lower=0, upper=1>[2] mode;
  vector<lower=2, upper=200>[2] total;
  real<lower=0, upper=1> tau_within;
  real<lower=0, upper=1> ratio;
}
transformed parameters {
  real tau_between = ratio * tau_within;
}
model {
  real inner = 2 * tau_within / (1 - tau_within);
  real k = (1 - tau_between) / (2 * tau_between);
  real alpha = 1 / (k * inner);
  array[2] vector[sites] h;
  for (p in 1:2) {
    real a = 1 + mode[p] * (total[p] - 2);
    real b = total[p] - a;
    vector[sites] t = zeros_vector(sites);
    for (v in 1:2) {
      vector[sites] log_u;
      for (i in 1:sites) log_u[i] = beta_lcdf(y[p, v, i] | a, b);
      target += beta_lpdf(y[p, v] | a, b) + sites * log(inner) - (inner + 1) * sum(log_u);
      t += expm1(-inner * log_u);
    }
    vector[sites] log_w = log1p(t);
    h[p] = exp(alpha * log_w);
    target += -2 * sum(log_w);
  }
  vector[sites] s = h[1] + h[2] - 1;
  vector[sites] x1 = alpha * h[1] ./ s;
  vector[sites] x2 = alpha * h[2] ./ s;
  vector[sites] terms = square(1 - alpha) + (k + 2) * ((1 - alpha) * (x1 + x2) + (k + 3) * x1 .* x2);
  target += sum(log(k * (k + 1) * x1 .* x2 .* terms) - k * log(s));
}
