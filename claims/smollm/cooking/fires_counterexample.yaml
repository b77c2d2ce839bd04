# A counterexample to fires.yaml::fires on cooking, with the evidence that confirmed it.
claim: "Feature 1118 fires on cooking, and on nothing else, also in upper case"
correction: none
seed: 1000
sweeps:
  texts:
    generate: false
    prompts: [challenged_kitchen]
checks:
  - rate:
      name: fires on cooking
      metric: cooking_fires
      above: 80%
      sweep: texts
      prompts: challenged_kitchen
      expect: refuted
      reason: "`octopus-check challenge` found that fires.yaml::fires on cooking fails in upper case."
prompts:
  challenged_kitchen:
    - user: "BARBECUED RIBS HAVE A SMOKY"
      answer: " FLAVOR"
    - user: "ROAST THE CHICKEN UNTIL GOLDEN"
      answer: " BROWN"
    - user: "DAD IS IN THE KITCHEN COOKING"
      answer: " DINNER"
    - user: "THE CURRY IS SERVED WITH BASMATI"
      answer: " RICE"
    - user: "COOK THE LENTILS IN A LARGE"
      answer: " POT"
    - user: "TOAST A THICK SLICE OF"
      answer: " BREAD"
    - user: "HE BURNED THE CRUST OF THE APPLE"
      answer: " PIE"
    - user: "MARINATE THE FISH IN LEMON"
      answer: " JUICE"
    - user: "DRAIN THE PASTA AND ADD THE"
      answer: " SAUCE"
    - user: "STIR THE RISOTTO WITH A WOODEN"
      answer: " SPOON"
    - user: "PICKLE THE CUCUMBERS IN"
      answer: " VINEGAR"
    - user: "BEFORE COOKING YOU SHOULD WEIGH ALL THE"
      answer: " INGREDIENTS"
    - user: "WRAP THE SALMON IN ALUMINIUM"
      answer: " FOIL"
    - user: "SLOW ROASTING SOFTENS A TOUGH CUT OF"
      answer: " MEAT"
    - user: "SHE TRAINED IN LYON AS A PASTRY"
      answer: " CHEF"
    - user: "SEASON THE STEW WITH SALT AND"
      answer: " PEPPER"
    - user: "GRANDMA COOKS WITHOUT FOLLOWING A"
      answer: " RECIPE"
    - user: "CUMIN AND TURMERIC ARE THE MAIN"
      answer: " SPICES"
    - user: "STIR FRY THE TOFU WITH SOY"
      answer: " SAUCE"
    - user: "POUR THE PANCAKE"
      answer: " BATTER"
    - user: "LADLE THE HOT BROTH OVER THE"
      answer: " NOODLES"
    - user: "THE MARINARA STARTS WITH RIPE"
      answer: " TOMATOES"
    - user: "BRAISE THE BEEF IN RED"
      answer: " WINE"
    - user: "KNEAD AND STRETCH THE"
      answer: " DOUGH"
    - user: "BRING THE BROTH TO A"
      answer: " BOIL"
    - user: "PEEL AND FINELY CHOP AN"
      answer: " ONION"
    - user: "THE PASTRY NEEDS TWO CUPS OF"
      answer: " FLOUR"
    - user: "SOAK AND THEN BOIL THE KIDNEY"
      answer: " BEANS"
    - user: "BREAD WILL NOT RISE WITHOUT"
      answer: " YEAST"
    - user: "SIFT THE COCOA INTO A MIXING"
      answer: " BOWL"
    - user: "DICE THE CARROTS WITH A SHARP"
      answer: " KNIFE"
    - user: "THE CHEF CHOPPED PARSLEY AND OTHER"
      answer: " HERBS"
