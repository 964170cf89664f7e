// Looks up the test of two rows. Each pair is stored in one order, as formatted text.

function negateText(text) {
  if (Number(text) === 0) return text;
  return (text.startsWith("-") ? "+" : "-") + text.slice(1);
}

function parseTest([a, b, difference, low, high, p, outcome], isReversed) {
  if (!isReversed) return { a, b, difference, low, high, p, outcome };
  return { a: b, b: a, difference: negateText(difference), low: negateText(high), high: negateText(low), p, outcome: -outcome };
}

/** Return the tests of `a` minus `b`, or null if the page has none. */
function findPairTest({ suite, tests }, a, b) {
  const storedPair = tests.pairs[`${a.index},${b.index}`];
  const pair = storedPair ?? tests.pairs[`${b.index},${a.index}`];
  if (!pair) return null;
  return {
    ...pair,
    mean: parseTest(pair.mean, !storedPair),
    tasks: compact(pair.tasks.map((test, index) => test && { name: suite.tasks[index].name, ...parseTest(test, !storedPair) })),
  };
}

/** Return the differences of the displayed scores, for a pair without a test. */
function computePlainDifferences({ suite, metric, tests }, a, b) {
  const [scoresA, scoresB] = [tests.taskScores[a.index], tests.taskScores[b.index]];
  const items = suite.tasks.map(({ name }, index) => ({ name, a: scoresA[index], b: scoresB[index] }));
  if (a.isComplete && b.isComplete) items.push({ name: metric.aggregateHeading, a: a.scoreText, b: b.scoreText });
  return items.filter((item) => item.a && item.b).map((item) => {
    const difference = (item.a - item.b).toFixed(item.a.split(".")[1].length);
    return { ...item, difference: difference.startsWith("-") ? difference : `+${difference}` };
  });
}
