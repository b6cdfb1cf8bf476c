"""The grammar of statements, by feature, and each profile's odds for the features."""

FEATURES = {
    "arrays": [
        "$+VEC = $vec",
        "$+MAT = $mat",
        "$+MASK = $mask",
        "$VEC = $vec",
        "$VEC $op $vec",
        "$VEC $op $num",
        "$VEC[:] = $vec",
        "$MAT $op $mat",
        "$MAT = $mat",
        "$IVEC[...] = $ivec",
        "np.add($vec, $num, out=$VEC)",
        "moved = np.empty_like($VEC)\nmoved[1:] = $VEC[:-1]\nmoved[0] = $num\n$+VEC1 = moved",
    ],
    "slices": ["$piece = $part", "$piece $op $part", "$piece = $num"],
    "odd slices": [
        "$VEC[$end:$end:$stride] $op $num",
        "$VEC[$end1:$end2] = $VEC[$end1:$end2][::-1]",
        "$VEC[$end:$end] = $VEC[$end:$end]",
        "$NUM += np.floor($MAT[$end:$end, $end:$end:$stride]).sum()",
        "$MAT[$index, $end1:] -= $num * $MAT[$index, $end1:]",
        "$MAT[$end1:, $end2:] $op np.outer($MAT[$end1:, $index], $MAT[$index, $end2:])",
    ],
    "masks": [
        "$VEC[$mask] = $num",
        "$+MASK1 = $mask\n$VEC[$MASK1] $op $VEC[$MASK1]",
        "np.copyto($VEC, $vec, where=$mask)",
        "$+OTHER1 = $VEC[$mask]\n$statement\n$NUM += np.floor($OTHER1).sum()",
        "$+MASK1 = $mask\n$+OTHER1 = $VEC[$MASK1]\n$statement\n$VEC[$MASK1] = $OTHER1",
        "$+OTHER1 = $VEC[$mask]\n$+OTHER2 = $OTHER1\n$statement\n"
        "$OTHER1 += 1\n$LIST.append($OTHER2)",
    ],
    "aliases": [
        "$+VEC = $VEC",
        "$+VEC = $VEC[::-1]",
        "$+VEC = $MAT[$index]",
        "$+VEC = $MAT[:, $index]",
        "$+MAT = $MAT.T",
        "$VEC = $VEC",
        "$+VEC = $VEC if $test else $VEC",
        "if $test:\n    $VEC1 = $vec\n$VEC1[1:] $op $VEC[:-1]",
    ],
    "swaps": [
        "$VEC1, $VEC2 = $VEC2, $VEC1",
        "$VEC1, $VEC2 = $vec, $VEC1",
        "$VEC1[1:-1] = $VEC2[2:] - $VEC2[:-2]\n$VEC1, $VEC2 = $VEC2, $VEC1",
        "$+VEC1 = $VEC2\n$VEC2 = $vec",
        "$NUM1, $NUM2 = $NUM2, $num",
    ],
    # Each saves a value, lets anything happen, and puts the value back.
    "restores": [
        "$+NUM1 = $VEC1[$index1]\n$statement\n$VEC1[$index1] = $NUM1",
        "$+VEC1 = $VEC2.copy()\n$statement\n$VEC2[:] = $VEC1",
        "$+OTHER1 = $piece1.copy()\n$statement\n$piece1 = $OTHER1",
        "$+VEC1 = $VEC2\n$statement\n$VEC2 = $VEC1",
    ],
    "scalars": [
        "$+NUM = $num",
        "$NUM = $num",
        "$NUM $op $num",
        "$NUM += $num",
        "$NUM1 = max($NUM1, $num)",
        "$NUM = min(0.25 / (abs($num) + 1), 2 - $NUM)",
        "$+INT = $int",
        "$INT += $int",
        "$INT = $int",
        "$+COMPLEX = $complex",
        "$COMPLEX $op $complex",
        "$NUM = (x := $num) + $num",
        "$NUM = $NUM = $num",
    ],
    "elements": [
        "$VEC[$index] = $num",
        "$VEC[$index] $op $num",
        "$MAT[$index, $index] = $num",
        "$MAT[$index][$index] $op $num",
        "$IVEC[$index] = $int % 100",
        "$IVEC[$index] += $small",
        "$+POSITION = $IVEC[$index] % n",
        "$VEC1[$index1], $VEC1[$index2] = $VEC1[$index2], $VEC1[$index1]",
        "$VEC[$index] = $NUM = $MAT[$index, $index] = $num",
        "$+OTHER1 = np.ones(n, $dtype)\n$OTHER1[$index] = $int % 100\n"
        "$OTHER1[$index] *= $OTHER1[$index]\n$NUM += $OTHER1[$index].real",
    ],
    # Whether the trips are independent turns on the indices, and on which arrays overlap.
    "sweeps": [
        "for $+INDEX1 in range(n):\n    $VEC[$INDEX1] = $VEC[$index] * $float + $num",
        "for $+INNER1 in range(1, n - 1):\n"
        "    $VEC[$INNER1] = $VEC[$INNER1 - 1] + $VEC[$INNER1 + 1]",
        "for $+INDEX1 in range(n - 2, -1, -1):\n    $VEC1[$INDEX1] -= $num * $VEC1[$INDEX1 + 1]",
        "for $+INDEX1 in range(n):\n    $VEC[$IVEC[$INDEX1] % n] += $VEC[$INDEX1]",
        "for $+INDEX1 in range(n):\n    for $+INDEX2 in range(n):\n"
        "        $MAT[$INDEX1, $INDEX2] = $MAT[$index, $index] + $VEC[$index]",
        "for $+INDEX1 in range(n):\n    $+NUM1 = $start\n    for $+INDEX2 in range($INDEX1):\n"
        "        $NUM1 += $MAT[$INDEX1, $INDEX2] * $VEC[$INDEX2]\n    $VEC[$INDEX1] = $NUM1",
    ],
    # Nothing but memory passes from trip to trip, so that threads may come to share them.
    "nests": [
        "for $+OTHER1 in range(n):\n    $VEC[$OTHER1] $op $VEC[$OTHER1] * $float",
        "for $+OTHER1 in range(1, n):\n    $VEC[$OTHER1 - $bit] = $VEC[$OTHER1 - $bit] + $NUM",
        "for $+OTHER1 in range(n // 2):\n    $VEC[2 * $OTHER1 + $bit] = $VEC[$OTHER1 + $small] / 4",
        "for $+OTHER1 in range(n):\n    $VEC[$OTHER1] += $VEC[$IVEC[$OTHER1]] + $VEC[$index]",
        "for $+OTHER1 in range(n - 1):\n    for $+OTHER2 in range(1, n):\n"
        "        $MAT[$OTHER1 + $bit, $OTHER2] $op $MAT[$OTHER1 + $bit, $OTHER2 - $bit]",
        "for $+OTHER1 in range(n):\n    for $+OTHER2 in range($OTHER1 + $bit):\n"
        "        $VEC[$OTHER1] += $MAT[$OTHER2, $OTHER1] * $VEC[$OTHER2]",
        "for $+OTHER1 in range(n):\n    for $+OTHER2 in range(n):\n"
        "        $MAT[$OTHER1][$OTHER2] = math.sqrt($MAT[$OTHER2, $OTHER1] + 1.5)",
        "for $+OTHER1 in range(n):\n"
        "    $MAT[$OTHER1, $end1:] -= $VEC[$OTHER1] * $MAT[$index, $end1:]",
        "for $+OTHER1 in range(n - 1):\n    $VEC[$OTHER1:$OTHER1 + 1 + $bit] += $VEC[$OTHER1]",
        "for $+OTHER1 in range(n):\n    if $VEC[$OTHER1] > $float:\n"
        "        $VEC[$OTHER1 + $small] = first_above($VEC, $float)",
    ],
    "bad indices": [
        "$NUM, $VEC[$index], $VEC[$int], $INT = $num, $num, $num, $int",
        "$VEC[$INDEX + $small] = $num",
        "$NUM += $VEC[$int]",
        "$MAT[$index, $IVEC[$index]] $op $num",
        "$VEC[-2 - $COUNTER] = $num",
        "$VEC[:] = $VEC[$ivec]",
    ],
    "overflow": [
        "$INT1 = $INT1 * $huge + $int",
        "$INT1 = (int($INT1) * $huge + $int) % 1000003",
        "$INT1 = int($INT1) << 23",
        "$INT -= $huge",
        "$IVEC[$index] = $int * 50",
        "$NUM = $num * 1e200",
    ],
    "division": [
        "$NUM = $num / $num",
        "$NUM = $num / ($INDEX - 2)",
        "$INT = $int // $int",
        "$INT = $int % ($COUNTER - 3)",
        "$NUM = $num % $num",
        "$NUM = math.sqrt($num)",
        "$VEC /= $vec",
    ],
    "branches": [
        "if $test:\n    $body",
        "if $test:\n    $body\nelse:\n    $body",
        "if $test:\n    $statement\nelif $test:\n    $statement",
    ],
    "time loops": [
        "for $+COUNTER in range($trips):\n    $loop",
        "for _ in range($trips):\n    $loop",
        "$+OTHER1 = $VEC1 * 2\nfor _ in range($trips):\n    $VEC1 $op $vec\n    $loop\n"
        "$VEC $op $OTHER1",
        "$+VEC1 = $VEC.copy()\nfor _ in range($trips):\n    $VEC $op $VEC1\n    $loop\n"
        "    $VEC1[:] = $vec",
        "for $+COUNTER in range($trips):\n    $loop\nelse:\n    $statement",
    ],
    "index loops": [
        "for $+INDEX in range(n):\n    $loop",
        "for $+INNER in range(1, n - 1):\n    $loop",
        "for $+INDEX in range(n - 1, -1, -1):\n    $loop",
        "for $+INDEX in range($INDEX + 1, n):\n    $loop",
        "for $+INDEX in range($int % n):\n    $loop",
    ],
    "iterators": [
        "for $+NUM in $VEC:\n    $loop",
        "for $+VEC in $MAT:\n    $loop",
        "for $+INDEX, $+NUM in enumerate($vec):\n    $loop",
        "for $+NUM, $+INT in zip($VEC, $IVEC):\n    $loop",
        "for $+INDEX, ($+VEC, $+NUM) in enumerate(zip($MAT, $VEC)):\n    $loop",
        "for $+NUM in TAPS:\n    $loop",
        "for $+VEC in ($VEC, $VEC):\n    $loop",
        "for $+GRID in [$GRID, $GRID]:\n    $loop",
        "for $+INDEX in reversed(range(n)):\n    $loop",
        "for $+NUM, $+NUM in zip(reversed(TAPS), WEIGHTS):\n    $loop",
        "for $+NUM in reversed($VEC):\n    $loop",
        "for $+INDEX in Countdown(3):\n    $loop",
        "for $+INDEX, $+INDEX in np.ndindex(2, 3):\n    $loop",
        "for $+COUNTER in progress(range($trips)):\n    $loop",
        "for $+NUM in ($VEC[place] for place in range(n)):\n    $loop",
        "$+OTHER1 = iter(range(6))\nfor $+COUNTER in $OTHER1:\n    $loop\n$LIST.extend($OTHER1)",
    ],
    "while": [
        "$+COUNTER1 = 0\nwhile $COUNTER1 < steps:\n    $COUNTER1 += 1\n    $loop",
        "$+COUNTER1 = 0\nwhile $test and $COUNTER1 < 5:\n    $COUNTER1 += 1\n    $loop",
        "$+COUNTER1 = 0\nwhile $COUNTER1 < 4:\n    $COUNTER1 += 1\n    $loop\n"
        "else:\n    $statement",
        "$+COUNTER1 = 0\nwhile True:\n    $COUNTER1 += 1\n    if $COUNTER1 > 4 or $test:\n"
        "        break\n    $loop",
        "$+OTHER1 = $vec\nwhile len($OTHER1) > 1:\n"
        "    $OTHER1 = $OTHER1[1:] - $float * $OTHER1[:-1]\n"
        "$+NUM = $OTHER1[0]",
        "$+OTHER1 = None\nfor _ in range($trips):\n    $loop\n    if $OTHER1 is not None:\n"
        "        $NUM += np.abs($VEC1 - $OTHER1).max()\n    $OTHER1 = $VEC1.copy()",
    ],
    "exits": [
        "if $test:\n    $break",
        "if $test:\n    $statement\n    $break",
        "if $test:\n    $continue",
        "if $test:\n    $return",
    ],
    "helpers": [
        "$procedure($VEC, $VEC, $num)",
        "$VEC = $vec_helper($VEC, $vec, s=$num)",
        "$NUM += $num_helper($VEC, $VEC)",
        "$GRID.$method($VEC, $num)",
        "$GRID.level = $num",
        "$VEC $op coarsened($vec)",
        "$NUM $op $num + $num_helper($VEC, $VEC) * unread($num)",
        "unread($VEC)[$index] = $num",
        "if $COUNTER % 3 == 0:\n    unread($anything)",
    ],
    "closures": [
        "$+FUNCTION = lambda p: p * $NUM + $VEC",
        "def $+FUNCTION1(p):\n    nonlocal s\n    s += $float\n    $VEC[$index] = s\n"
        "    return p - $vec\n$VEC[:] = $FUNCTION1($vec)",
        "def $+FUNCTION1(p, q=$num):\n    return p * q - $vec\n$VEC = $FUNCTION1($vec)",
        "def $+OTHER1(k, p):\n    return lambda q: p + k * q\n$+FUNCTION = $OTHER1($num, $VEC)",
        "def $+OTHER1(p):\n    for each in range(4):\n        p[1:] $op p[:-1]\n"
        "        if p[0] > each:\n            continue\n"
        "        yield p[-1]\n        p = p * $float\n"
        "for $+NUM in $OTHER1($VEC):\n    $statement",
        "$+FUNCTION = functools.partial(np.add, $VEC)",
        "$VEC = sum([$float * each for each in ($VEC, $vec)])",
    ],
    "appends": [
        "$LIST.append($num)",
        "$LIST.append($VEC)",
        "$LIST.append($VEC.copy())",
        "$LIST.append(($int, $vec))",
        "$+LIST = [$anything]",
        "$DICT[$COUNTER % 3] = $anything",
        "$NUM += $DICT.get('bias', 1)",
    ],
    "lists": [
        "$+ROW = [$num, $num]",
        "$+ROW = $ROW",
        "$ROW.insert(0, $num)\n$NUM = $ROW.pop($bit)",
        "$+ROW = [*(each + $float for each in $ROW)]",
        "$+ROW = $ROW if $test else [$num, $num]",
        "$ROW[$small % 2] = $num",
        "$ROW.append($num)",
        "$ROW = $ROW[::-1]",
        "$ROW = [$num, *$ROW[:1]]",
        "$ROW1, $ROW2 = $ROW2, $ROW1",
        "$NUM, *$+OTHER = $ROW",
        "$+ROW1 = [$num, $num]\n$LIST.append($ROW1)\n$statement",
        "$+OTHER1 = [$VEC, $vec]\n$statement\n$OTHER1[1] $op $OTHER1[0]\n$VEC = $OTHER1[1]",
        "TAPS[$int % 3] = $num",
    ],
    "prints": [
        "print('%d' % $num)",
        "$+OTHER1 = f'{$INT}: {$NUM:.1f}'\n$statement\nprint($OTHER1)",
        "print($num, $int)",
        "print($VEC.tolist())",
        'print(f"{$NUM:.3f}", repr($NUM))',
        "if $COUNTER1 % 2 == 0:\n    print($COUNTER1, $reduction)",
    ],
    "library calls": [
        "$+VEC = $library",
        "$VEC $op $library",
        "$VEC.sort()",
        "np.add.at($VEC, $IVEC % n, $float)",
        "$VEC[$IVEC % n] = $num",
        "$NUM = np.median($vec)",
        "$NUM += RANDOM.random()",
        "RANDOM.shuffle($VEC)",
        "$INT += RANDOM.integers(0, $int)",
        "$NUM += DICE.choice((1, 2.5, -3))",
    ],
    "exceptions": [
        "try:\n    $body\n    $failure\n    $statement\nexcept Exception:\n    $statement",
        "try:\n    $body\nexcept (IndexError, ArithmeticError) as error:\n    print(repr(error))",
        "try:\n    $body\nexcept (ValueError, IndexError, ArithmeticError):\n    $statement",
        "try:\n    $statement\n    $failure\nfinally:\n    $statement",
        "with contextlib.suppress(ValueError, IndexError):\n    $statement\n    $failure",
    ],
    "errstate": [
        "try:\n    with np.errstate(divide='raise', invalid='raise'):\n"
        "        $VEC[:] = $VEC / np.floor($VEC)\nexcept FloatingPointError:\n    $statement",
    ],
    "other python": [
        "with LOCK:\n    $body",
        "$+OTHER1 = $vec\n$VEC $op $OTHER1\ndel $OTHER1",
        "$NUM += locals()['s']",
        "with np.errstate(all='ignore'):\n    $body",
        "$+OTHER1 = threading.Thread(target=$VEC.fill, args=($float,))\n"
        "$OTHER1.start()\n$OTHER1.join()",
        "import numpy as xp\n$+VEC1 = xp.ones(n)\n$VEC1[1:] = $VEC[:-1]",
        "match $anything:\n    case float() | int():\n        $statement\n"
        "    case np.ndarray(ndim=1):\n        $statement",
        "$LIST.append(type($anything).__name__)",
        "setattr($GRID, 'u', $vec)",
        "vars($GRID)['dt'] = $num",
    ],
}

FAILURES = {
    "if $test:\n    raise ValueError($int)": 4,
    "$VEC += $VEC[1:]": 1,
    "$VEC[n] = 1": 1,
    "$IVEC += 0.5": 1,
    "assert $test": 1,
    "$VEC[:] = $VEC[$ivec + 2]": 1,
}

# The features that never ask for an array's values.
WITHOUT_QUESTIONS = ("arrays", "slices", "masks", "aliases", "swaps", "restores", "time loops")
LOOPS = ("time loops", "index loops", "iterators", "while", "nests")

# The weights of the features in the profiles: any Python, loops over arrays, and element loops.
PROFILES = ("python", "loops", "elements")
WEIGHTS = {
    "arrays":        (10, 12,  1),
    "slices":        ( 6, 12,  3),
    "odd slices":    ( 1,  2,  2),
    "masks":         ( 2,  2,  0),
    "aliases":       ( 4,  2,  2),
    "swaps":         ( 2,  5,  1),
    "restores":      ( 4,  2,  1),
    "scalars":       ( 4,  8, 12),
    "elements":      ( 4,  3, 16),
    "sweeps":        ( 0,  0,  4),
    "nests":         ( 0,  1,  3),
    "bad indices":   ( 0,  0,  2),
    "overflow":      ( 0,  0,  2),
    "division":      ( 1,  1,  2),
    "branches":      ( 4,  3,  4),
    "time loops":    ( 3,  5,  1),
    "index loops":   ( 1,  1,  6),
    "iterators":     ( 1,  2,  2),
    "while":         ( 1,  2,  1),
    "exits":         ( 3,  4,  3),
    "helpers":       ( 4,  4,  3),
    "closures":      ( 2,  2,  0),
    "appends":       ( 3,  2,  1),
    "lists":         ( 2,  2,  2),
    "prints":        ( 2,  1,  1),
    "library calls": ( 3,  2,  1),
    "exceptions":    ( 3,  2,  2),
    "errstate":      ( 1,  0,  0),
    "other python":  ( 2,  1,  1),
}  # fmt: skip
