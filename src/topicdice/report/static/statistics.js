// Compare two samples, each {count, size}: `count` of its `size` documents have a code.

// Stirling's series, which is accurate to 1e-8 from n = 10.
function computeLogFactorial(n) {
  if (n < 10) return n < 2 ? 0 : Math.log(n) + computeLogFactorial(n - 1);
  return n * Math.log(n) - n + Math.log(2 * Math.PI * n) / 2 + 1 / (12 * n) - 1 / (360 * n ** 3);
}

const computeLogBinomial = (n, k) => computeLogFactorial(n) - computeLogFactorial(k) - computeLogFactorial(n - k);

// An upper bound on the two-sided p-value of Fisher's exact test, as in topicdice.metrics.contingency.
function computeExactPValue(first, second) {
  const [low, high] = first.count * second.size < second.count * first.size ? [first, second] : [second, first];
  const logProbability =
    computeLogBinomial(low.size, low.count) +
    computeLogBinomial(high.size, high.count) -
    computeLogBinomial(low.size + high.size, low.count + high.count);
  const ratio = (low.count * (high.size - high.count)) / ((high.count + 1) * (low.size - low.count + 1));
  return Math.min(1, (2 * Math.exp(logProbability)) / (1 - ratio));
}

function computeWilsonInterval({ count, size }) {
  const square = mentions.critical_value ** 2;
  const radius = mentions.critical_value * Math.sqrt((count * (size - count)) / size + square / 4);
  return [-radius, radius].map((offset) => (count + square / 2 + offset) / (size + square));
}

// Return the rate of `second` minus that of `first`, with Newcombe's interval at the corrected level.
function estimateDifference(first, second) {
  const [firstRate, secondRate] = [first, second].map(({ count, size }) => count / size);
  const [[firstLow, firstHigh], [secondLow, secondHigh]] = [first, second].map(computeWilsonInterval);
  const difference = secondRate - firstRate;
  const low = difference - Math.hypot(secondRate - secondLow, firstHigh - firstRate);
  return { difference, low, high: difference + Math.hypot(secondHigh - secondRate, firstRate - firstLow) };
}
