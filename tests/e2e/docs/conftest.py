from tests.support.shop.laptop import laptop
